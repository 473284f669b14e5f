select 1 as item, 1 as at_shop, 2 as on_shelf, 1 as keeper, 1 as counter
