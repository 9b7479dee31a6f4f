# The general benchmarks of Yamaguchi et al. (2026), with the shots and the metric of each.
# `data` is the repository on the hub, and `revision` the commit that every study reads.
# The rest is for estimates until the download: the items, the continuations that are scored for
# each item, and the tokens of one prompt with one continuation.
race:
  {shots: 0, metric: acc, items: 1045, choices: 4, tokens: 470,
   data: EleutherAI/race, revision: 66ca2e6374282f5e35b11559e87185db911a6900}
sciq:
  {shots: 0, metric: acc_norm, items: 1000, choices: 4, tokens: 130,
   data: allenai/sciq, revision: 2c94ad3e1aafab77146f384e23536f97a4849815}
logiqa:  # the hub's own conversion to Parquet, since the main branch holds only a script
  {shots: 5, metric: acc_norm, items: 651, choices: 4, tokens: 240,
   data: EleutherAI/logiqa, revision: fcd80241270118cd52c96dc517dc38804025f3f5}
record:  # in slices, which resume and can run side by side; its scores are plain means of items
  {shots: 0, metric: f1, items: 10000, choices: 12, tokens: 290, slices: 16,
   data: aps/super_glue, revision: 3de24cf8022e94f4ee4b9d55a6f539891524d646}
arc_easy:
  {shots: 5, metric: acc_norm, items: 2376, choices: 4, tokens: 40,
   data: allenai/ai2_arc, revision: 210d026faf9955653af8916fad021475a3f00453}
copa:
  {shots: 0, metric: acc, items: 100, choices: 2, tokens: 16,
   data: aps/super_glue, revision: 3de24cf8022e94f4ee4b9d55a6f539891524d646}
openbookqa:
  {shots: 5, metric: acc_norm, items: 500, choices: 4, tokens: 20,
   data: allenai/openbookqa, revision: 388097ea7776314e93a529163e0fea805b8a6454}
piqa:
  {shots: 0, metric: acc, items: 1838, choices: 2, tokens: 40,
   data: baber/piqa, revision: 142f6d7367fd9877f0fb3b5734ea6a545f54cdd1}
social_iqa:
  {shots: 5, metric: acc, items: 1954, choices: 3, tokens: 36,
   data: lighteval/siqa, revision: 54c6a1f8cb6daf4f5abf24a601852612fb35eb25}
hellaswag:
  {shots: 0, metric: acc_norm, items: 10042, choices: 4, tokens: 90,
   data: Rowan/hellaswag, revision: 218ec52e09a7e7462a5400043bb9a69a41d06b76}
lambada_openai:
  {shots: 0, metric: acc, items: 5153, choices: 1, tokens: 85,
   data: EleutherAI/lambada_openai, revision: 900124bf3b8235c6daf21033af9948b3f07346c4}
