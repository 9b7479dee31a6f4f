result:
  summary: {size: 400, start_id: 0, unknown_id: null}
  vocabulary: 95a9f71be43b
version: 1
