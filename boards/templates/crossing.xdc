# The paths between aclk and video_aclk. Names are relative to the core, so scope this file to it
# and read it after the clocks are made, as @top@_crossing.tcl does.
# set_clock_groups or set_false_path between the two clocks would override the delays here.

set asked [get_cells core__crossing/asked_reg]
set clearing [get_cells core__crossing/clearing_sync2_reg]
set core_clock [get_clocks -of_objects $asked]
set video_clock [get_clocks -of_objects $clearing]
set period [expr {min([get_property -min PERIOD $core_clock], [get_property -min PERIOD $video_clock])}]

# The reset handshake.
set_max_delay -datapath_only -from $asked -to [get_cells core__crossing/clearing_sync0_reg] $period
set_max_delay -datapath_only -from $clearing -to [get_cells core__crossing/answered_sync0_reg] $period

# The Gray pointers. The top bit equals the binary count's, and synthesis may keep either register.
@pointers@
# The LUT RAM is written by one clock and read into a register of the other. These start from the
# clock because synthesis chooses the RAM's cells and their names.
set_max_delay -datapath_only -from $video_clock -to [get_cells {core__crossing/inward_oldest_reg[*]}] $period
set_max_delay -datapath_only -from $core_clock -to [get_cells {core__crossing/outward_oldest_reg[*]}] $period
