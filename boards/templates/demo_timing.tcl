foreach check {setup hold} {
    set path [get_timing_paths -quiet -no_report_unconstrained -$check]
    if {[llength $path] == 0 || [get_property SLACK $path] < 0} {
        error "ERROR: the demo does not meet $check timing; lower --clock, or see @report@"
    }
}
