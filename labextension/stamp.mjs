// Checks that prebuilt/ was built from today's sources; with --write, records that it was.
// The bundle itself differs from folder to folder, so the sources are what is compared.
import { createHash } from 'node:crypto';
import { readFileSync, readdirSync, writeFileSync } from 'node:fs';

const STAMP = 'prebuilt/sources.sha256';
const inFolder = folder => readdirSync(folder).map(name => `${folder}/${name}`);

const hash = createHash('sha256');
for (const path of [...inFolder('src'), ...inFolder('style'), 'package.json', 'tsconfig.json'].sort()) {
  hash.update(`${path}\0`).update(readFileSync(path));
}
const digest = `${hash.digest('hex')}\n`;

if (process.argv.includes('--write')) {
  writeFileSync(STAMP, digest);
} else if (readFileSync(STAMP, 'utf8') !== digest) {
  console.error('labextension/prebuilt is stale: run `make extension` and commit the result.');
  process.exit(1);
}
