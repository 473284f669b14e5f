SELECT id AS person_key, country, joined_on FROM {{ ref('raw_people') }}
