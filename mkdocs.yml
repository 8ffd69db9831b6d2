site_name: pyronn_layers
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site also opens from a folder
hooks: [tools/manual/site.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions: [pymdownx.superfences, toc: { permalink: true }]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [tools/manual/docstrings.py]
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Overview: index.md
  - installing.md
  - tutorial.md
  - How to:
      - preprocessing.md
      - algotom.md
      - helical.md
      - laminography.md
      - fine-voxels.md
      - artefacts.md
      - scanners.md
      - layers.md
      - pytorch.md
      - jax.md
      - numpy.md
      - rays.md
      - large-scans.md
      - deploying.md
      - migrating.md
      - odl.md
      - tigre.md
      - torch-radon.md
      - tomosipo.md
      - deepinv.md
  - Look up:
      - conventions.md
      - api.md
      - reference.md
      - fbp.md
      - solvers.md
      - performance.md
  - Develop:
      - CONTRIBUTING.md
      - architecture.md
