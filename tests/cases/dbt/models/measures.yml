# Semantic models in the older form, with measures.
semantic_models:
  - name: people
    model: ref('people')
    defaults: { agg_time_dimension: joined }
    entities:
      - { name: person, type: primary, expr: person_key }
    dimensions:
      - { name: country, type: categorical }
      - { name: joined, type: time, expr: joined_on, type_params: { time_granularity: day } }
    measures:
      - { name: heads, agg: count_distinct, expr: person_key }
  - name: visits
    model: ref('visits')
    defaults: { agg_time_dimension: seen_on }
    entities:
      - { name: visit, type: primary, expr: visit_key }
      - { name: person, type: foreign, expr: visitor }
    dimensions:
      - { name: seen_on, type: time, type_params: { time_granularity: day } }

metrics:
  - name: new_members
    label: New members
    type: simple
    type_params:
      measure:
        name: heads
        filter: "{{ TimeDimension('person__joined', 'month') }} >= '2026-01-01'"
    filter: "{{ Dimension('person__country') }} <> 'Norway'"
