# Stands in for Vivado's IP packager. An object is a path such as core/interface:irq/port:INTERRUPT.
# Unknown commands, options, properties and objects are errors. Saving prints every property.

array set properties {
    fileset   {top}
    file      {used_in processing_order}
    core      {name display_name version core_revision description}
    interface {abstraction_type_vlnv bus_type_vlnv interface_mode slave_memory_map_ref}
    port      {physical_name}
    parameter {value}
    map       {}
    block     {range width usage}
    register  {address_offset size access}
    field     {bit_offset bit_width description access modified_write_value}
}
array set kinds {sources_1 fileset}
array set saved {}

proc make {kind object} {
    if {[info exists ::kinds($object)]} {error "$object already exists"}
    set ::kinds($object) $kind
    return $object
}
proc expect {kind object} {
    if {$::kinds($object) ne $kind} {error "$object is no $kind"}
    return $object
}
proc positional {words switches valued count} {
    set rest {}
    while {[llength $words]} {
        set words [lassign $words word]
        if {$word in $valued} {
            set words [lassign $words ::option($word)]
        } elseif {$word ni $switches} {
            lappend rest $word
        }
    }
    if {[llength $rest] != $count} {error "unexpected arguments: $rest"}
    return $rest
}

proc create_project {args} {
    positional $args -force -part 2
    set ::saved(project\tpart) $::option(-part)
}
proc close_project {args} {positional $args -delete {} 0}
proc current_fileset {} {return sources_1}
proc add_files {args} {
    set ::option(-fileset) sources_1
    lassign [positional $args -norecurse -fileset 1] name
    close [open $name]
    set ::saved([make file $name]\tfileset) $::option(-fileset)
}
proc get_files {name} {expect file $name}
proc set_property {name value object} {
    set name [string tolower $name]
    if {$name ni $::properties($::kinds($object))} {error "$object has no property $name"}
    if {$::kinds($object) eq "file" && [info exists ::kinds(core)]} {error "already packaged"}
    set ::saved($object\t$name) $value
}

namespace eval ipx {
    proc package_project {args} {
        positional $args {-force -import_files} {-root_dir -vendor -library -taxonomy} 0
        make core core
        # As the real one guesses them.
        make interface core/interface:s_axi
        make map core/map:s_axi
    }
    proc current_core {} {expect core core}
    proc remove_all_bus_interface {core} {array unset ::kinds [expect core $core]/interface:*}
    proc remove_all_memory_map {core} {array unset ::kinds [expect core $core]/map:*}
    proc get_bus_interfaces {args} {
        set name [positional $args {} -of_objects 1]
        expect interface $::option(-of_objects)/interface:$name
    }
    foreach {command kind parent} {
        add_bus_interface interface core    add_port_map port interface
        add_bus_parameter parameter interface    add_memory_map map core
        add_address_block block map    add_register register block    add_field field register
    } {
        proc $command {name owner} "make $kind \[expect $parent \$owner\]/$kind:\$name"
    }
    foreach command {create_xgui_files update_checksums check_integrity} {
        proc $command {core} {expect core $core}
    }
    proc save_core {core} {
        foreach {key value} [array get ::saved] {puts $key\t$value}
    }
}
