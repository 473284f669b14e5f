# Views, so that only the manifest has their keys.
models:
  - name: shelves
    config: { materialized: view }
    constraints:
      - { type: primary_key, columns: [shop, shelf] }
    columns:
      - { name: label, constraints: [{ type: unique }, { type: not_null }] }
  - name: stock
    config: { materialized: view }
    constraints:
      - { type: foreign_key, columns: [at_shop, on_shelf], to: "ref('shelves')", to_columns: [shop, shelf] }
    columns:
      - { name: item, constraints: [{ type: primary_key }] }
      - { name: keeper, constraints: [{ type: foreign_key, to: "ref('people')", to_columns: [person_key] }] }
      - { name: counter, constraints: [{ type: foreign_key, expression: "{{ target.schema }}.people (person_key)" }] }
