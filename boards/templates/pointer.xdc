set launch [get_cells {core__crossing/@pointer@_gray_reg[*] core__crossing/@pointer@_count_reg[*]}]
set capture [get_cells {core__crossing/@pointer@_sync0_reg[*]}]
set_max_delay -datapath_only -from $launch -to $capture $period
set_bus_skew -from $launch -to $capture $period
