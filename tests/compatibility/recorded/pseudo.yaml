result:
  documents: 8e6d8831eee1
  summary: {documents: 40}
version: 1
