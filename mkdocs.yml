site_name: harness
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer, toc.integrate]
markdown_extensions: [tables, pymdownx.superfences, toc]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, separate_signature: true, show_root_full_path: false, show_source: false, members_order: source}
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
nav:
  - Start here: index.md
  - First lesson: first-lesson.md
  - Worked cases:
      - cases/churn.md
      - cases/prices.md
      - cases/patients.md
      - cases/claims.md
      - cases/stock.md
      - cases/credit.md
      - cases/lender.md
  - How-to:
      - how-to/own-table.md
      - how-to/features.md
      - how-to/groups-time-weights.md
      - how-to/metric.md
      - how-to/kinds-of-target.md
      - how-to/threshold.md
      - how-to/constraints.md
      - how-to/own-model.md
      - how-to/predict.md
      - how-to/deploy.md
      - how-to/next-month.md
      - how-to/kaggle.md
      - how-to/python.md
      - how-to/add-a-model.md
      - how-to/long-runs.md
  - Reference and method:
      - reference/decisions.md
      - reference/questions.md
      - reference/glossary.md
      - reference/report.md
      - reference/commands.md
      - reference/reading.md
      - reference/space-files.md
      - reference/python.md
      - method.md
      - benchmarks.md
      - architecture.md
