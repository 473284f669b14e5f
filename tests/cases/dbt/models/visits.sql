SELECT id AS visit_key, id AS visitor, joined_on AS seen_on FROM {{ ref('raw_people') }}
