site_name: parl_dqn
use_directory_urls: false # so that the site also opens from a folder
exclude_docs: tools/
hooks: [docs/tools/site_hooks.py]
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another site
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight: { noclasses: true }
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true
            members: false
nav:
  - Start:
      - index.md
      - how-dqn-works.md
      - runs.md
      - seeing.md
  - Write it up:
      - thesis.md
      - scores.md
      - sweeps.md
  - Solve my problem:
      - environments.md
      - defaults.md
      - does-not-learn.md
      - pixels.md
      - recurrence.md
      - candidates.md
      - branching.md
      - goals.md
      - offline.md
      - self-play.md
      - teams.md
      - parl.md
  - Write a variant:
      - variants.md
      - algorithms.md
  - Go faster:
      - speed.md
      - ray.md
  - Deploy:
      - deploying.md
      - aistudio.md
  - Look up:
      - settings.md
      - reference.md
      - results.md
      - CHANGELOG.md
      - formats.md
      - architecture.md
      - compiler.md
  - 中文:
      - 简介: README_cn.md
      - zh/how-dqn-works.md
      - zh/environments.md
      - zh/does-not-learn.md
      - zh/thesis.md
