result:
  files: 115b6027b810
  summary: {documents: 120}
version: 1
