SELECT id AS order_key, buyer, status, amount, placed_on FROM {{ ref('cleaned') }}
