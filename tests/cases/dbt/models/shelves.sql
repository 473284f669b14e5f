select 1 as shop, 2 as shelf, 'a' as label
