# Zensical builds the manual from this file.
site_name: l2tlab
site_description: Experiments on pre-training objectives, from one study file to a verdict.
strict: true
use_directory_urls: false  # so that the built pages can be opened as files

validation:
  invalid_links: true
  invalid_link_anchors: true

theme:
  name: material
  font: false  # no request to a font server
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true}

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - verdicts.md
  - known-answers.md
  - Train on real text:
      - how-to/own-text.md
      - how-to/large-corpus.md
      - how-to/languages.md
  - Try an idea:
      - how-to/add-an-objective.md
      - how-to/change-the-text.md
      - how-to/add-a-loss.md
      - how-to/own-model.md
      - how-to/hybrid.md
      - how-to/own-code.md
      - how-to/encoders.md
  - Measure something:
      - how-to/score-models.md
      - how-to/babylm.md
      - how-to/fine-tune.md
      - how-to/add-an-evaluation.md
  - Design a larger study:
      - how-to/grids.md
      - how-to/save-compute.md
  - Run it:
      - how-to/run.md
      - how-to/cluster.md
      - how-to/reruns.md
      - how-to/tracking.md
      - how-to/own-workflow.md
  - Use the results:
      - how-to/read-the-report.md
      - how-to/python.md
      - how-to/compare-other-runs.md
      - how-to/write-the-paper.md
  - Reference:
      - reference/study-file.md
      - reference/commands.md
      - reference/objectives.md
      - reference/evaluations.md
      - reference/labelled-sets.md
      - reference/models.md
      - reference/results.md
      - reference/formats.md
      - reference/published-studies.md
  - About l2tlab:
      - measurements.md
      - development.md
