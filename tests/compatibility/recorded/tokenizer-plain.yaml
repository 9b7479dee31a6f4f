result:
  summary: {size: 334, start_id: 0, unknown_id: null}
  vocabulary: 7bd2cc9d8cad
version: 1
