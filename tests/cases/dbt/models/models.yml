# Semantic models in the form that dbt has had since 1.12, within their models.
models:
  - name: cleaned
    description: A step that has no table.
  - name: days
    time_spine:
      standard_granularity_column: day
    columns:
      - name: day
        granularity: day
  - name: orders
    description: One row for each order.
    semantic_model:
      enabled: true
    agg_time_dimension: placed_on
    columns:
      - name: order_key
        data_tests: [unique]
        entity: { type: primary, name: sale }
      - name: buyer
        data_tests:
          - relationships:
              arguments: { to: "ref('people')", field: person_key }
        entity: { type: foreign, name: person }
      - name: status
        data_tests:
          - accepted_values:
              arguments: { values: [paid, refunded, open] }
        dimension: { type: categorical }
      - name: placed_on
        granularity: day
        dimension: { type: time }
    metrics:
      - name: revenue
        label: Net revenue
        description: What paid orders brought in.
        type: simple
        agg: sum
        expr: amount
        filter: "{{ Dimension('sale__status') }} = 'paid'"
      - name: order_count
        label: Orders
        type: simple
        agg: count
        expr: order_key
      - name: chilean_takings
        label: Chilean takings
        type: simple
        agg: sum
        expr: amount
        filter: "{{ Dimension('person__country') }} = 'Chile'"

metrics:
  - name: basket
    label: Average basket
    type: ratio
    numerator: revenue
    denominator: order_count
  - name: revenue_growth
    label: Revenue growth
    type: derived
    expr: revenue - earlier
    input_metrics:
      - name: revenue
      - name: revenue
        alias: earlier
        offset_window: 1 month
  - name: rolling_revenue
    label: Rolling revenue
    type: cumulative
    input_metric: revenue
    window: 7 days
