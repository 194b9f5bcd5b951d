// For the extension and for the explorer's browser code. Run it from the root of the checkout.
import typescript from 'typescript-eslint';

export default typescript.config(
  typescript.configs.recommendedTypeChecked,
  {
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      curly: 'error',
      eqeqeq: ['error', 'smart'],
      // Lumino's signals take a method and its `this` as two arguments.
      '@typescript-eslint/unbound-method': 'off',
      'no-restricted-properties': ['error', { property: 'innerHTML', message: "Users' text stays text." }]
    }
  },
  // Each explorer carries this code, unminified.
  { files: ['tileworkbench/**/*.js'], rules: { curly: ['error', 'multi-line'] } }
);
