import typescript from 'typescript-eslint';

export default typescript.config(typescript.configs.recommendedTypeChecked, {
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    curly: 'error',
    eqeqeq: 'error',
    // Lumino's signals take a method and its `this` as two arguments.
    '@typescript-eslint/unbound-method': 'off',
    'no-restricted-properties': ['error', { property: 'innerHTML', message: "Users' text stays text." }]
  }
});
