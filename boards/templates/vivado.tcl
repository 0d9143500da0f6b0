# Places and routes the core out of context, and fails unless it meets timing:
#
#     vivado -mode batch -source @top@.tcl

set top @top@
set part @part@
set layers [list @layers@]
set crossing [list @crossing@]

# The slack in ns of the worst path that the options select, or "none" if there is no such path.
proc worst_slack {args} {
    set path [get_timing_paths -quiet -no_report_unconstrained {*}$args]
    if {[llength $path] == 0} {
        return none
    }
    return [get_property SLACK $path]
}

cd [file dirname [file normalize [info script]]]
read_verilog $top.v
read_xdc -mode out_of_context $top.xdc
foreach name $crossing {
    read_xdc $name
}
synth_design -top $top -part $part -mode out_of_context
opt_design
place_design
phys_opt_design
route_design

write_checkpoint -force $top.dcp
report_utilization -hierarchical -file $top.utilization.rpt
report_timing_summary -file $top.timing.rpt
if {[llength $crossing] > 0} {
    report_bus_skew -warn_on_violation -file $top.bus_skew.rpt
}

puts "Setup slack in ns of the paths that end in each layer:"
foreach layer $layers {
    set cells [get_cells -quiet -hierarchical -filter "IS_SEQUENTIAL && NAME =~ \"$layer/*\""]
    set slack none
    if {[llength $cells] > 0} {
        set slack [worst_slack -setup -to $cells]
    }
    puts [format "  %-32s %s" $layer $slack]
}

foreach check {setup hold} {
    set slack [worst_slack -$check]
    puts "Worst $check slack: $slack"
    if {$slack eq "none" || $slack < 0} {
        error "$top does not meet $check timing; see $top.timing.rpt"
    }
}
