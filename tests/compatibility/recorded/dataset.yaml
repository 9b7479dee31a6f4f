result:
  id: download/folder-b0d461ef849b
  rows:
  - [text]
  - [Émile counts 0 sheep.]
  - [Émile counts 1 sheep.]
  - [Émile counts 2 sheep.]
  - [Émile counts 3 sheep.]
  summary: {bytes: 88, documents: 4, revision: null}
version: 1
