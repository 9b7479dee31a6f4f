# lm-eval's own definition imports a module that transformers no longer has.
# The prompt is the harness's, and a test compares the two.
task: record
dataset_path: aps/super_glue
dataset_name: record
training_split: train
validation_split: validation
output_type: multiple_choice
doc_to_text: !function record.passage
doc_to_choice: !function record.filled_queries
doc_to_target: !function record.right_query
process_results: !function record.scores
metric_list:
  - {metric: f1, aggregation: mean, higher_is_better: true}
  - {metric: em, aggregation: mean, higher_is_better: true}
