# Applies the crossing constraints to every instance of @top@ in your design:
#
#     source @top@_crossing.tcl

apply {{folder} {
    read_xdc -ref @top@ [list [file join $folder @top@_crossing.xdc]]
    set_property PROCESSING_ORDER LATE [get_files @top@_crossing.xdc]
}} [file dirname [file normalize [info script]]]
