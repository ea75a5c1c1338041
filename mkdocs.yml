site_name: repscope
site_description: Train actor-critic agents, shape their representations, and measure what those hold.
use_directory_urls: false
hooks: [docs/site/hooks.py]
exclude_docs: site/*.py
watch: [src, examples]
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
extra_css: [site/extra.css]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]

markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            show_if_no_docstring: true
            members_order: source
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: ["!^_"]

nav:
  - Getting started: index.md
  - Tutorials:
      - What did my agent learn?: tutorials/what_was_learned.md
      - Does my objective help?: tutorials/own_objective.md
      - An agent trained elsewhere: tutorials/stable_baselines.md
  - How to:
      - Configure a run: configuration.md
      - Run a study: studies.md
      - Make a report: reports.md
      - Go beyond the papers: experiments.md
      - Train on vectors, dictionaries and memory: observations.md
      - Find out why an agent stopped learning: plasticity.md
      - Add your own code: your-own-code.md
      - Measure other agents: other-agents.md
      - Use a cluster: clusters.md
      - Repeat the papers: papers.md
      - Stop, resume and share a run: run-folder.md
  - Methods:
      - Which measure to believe: which-measure.md
      - Metrics: metrics.md
      - Estimators: estimators.md
      - Saliency: saliency.md
      - On-policy agents: on-policy.md
      - Off-policy agents: off-policy.md
      - Environments: environments.md
      - Rendering: rendering.md
      - Differences from the papers: differences.md
      - Glossary: glossary.md
  - Findings:
      - Results: results.md
      - Speed: speed.md
  - Reference:
      - Python: reference/python.md
      - Commands: reference/commands.md
      - Keys: reference/keys.md
      - Results: reference/results.md
      - Examples: reference/examples.md
  - Changelog: changelog.md
