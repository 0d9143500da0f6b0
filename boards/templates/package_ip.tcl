# Packages the core as IP in the folder @top@_ip, for Vivado's IP catalog:
#
#     vivado -mode batch -source @top@_ip.tcl

set top @top@
set part @part@
set crossing [list @crossing@]

proc configure {object args} {
    foreach {name value} $args {
        set_property $name $value $object
    }
    return $object
}

proc declare_interface {name type mode} {
    configure [ipx::add_bus_interface $name [ipx::current_core]] \
        abstraction_type_vlnv xilinx.com:${type}_rtl:1.0 \
        bus_type_vlnv xilinx.com:${type}:1.0 \
        interface_mode $mode
}

proc declare_port {bus logical physical} {
    configure [ipx::add_port_map $logical $bus] physical_name $physical
}

proc declare_parameter {bus name value} {
    configure [ipx::add_bus_parameter $name $bus] value $value
}

proc declare_register {block name offset access} {
    configure [ipx::add_register $name $block] address_offset $offset size 32 access $access
}

proc declare_field {register name offset width meaning args} {
    configure [ipx::add_field $name $register] \
        bit_offset $offset bit_width $width description $meaning {*}$args
}

cd [file dirname [file normalize [info script]]]
create_project -force -part $part $top ${top}_ip_project
add_files -norecurse $top.v
set_property top $top [current_fileset]

# The packager takes these properties over, and Vivado scopes an IP's constraints to its instance.
add_files -norecurse -fileset constrs_1 $top.xdc
set_property USED_IN {synthesis implementation out_of_context} [get_files $top.xdc]
foreach name $crossing {
    add_files -norecurse -fileset constrs_1 $name
    set_property PROCESSING_ORDER LATE [get_files $name]
}

ipx::package_project -force -import_files -root_dir ${top}_ip \
    -vendor user.org -library flarenet -taxonomy /UserIP
# The revision rises with time, so that a block design offers to upgrade to a rebuilt core.
set core [configure [ipx::current_core] name $top display_name $top version 1.0 \
    core_revision [expr {[clock seconds] / 60}] description @description@]

# What the packager guesses from the ports' names depends on its version.
ipx::remove_all_bus_interface $core
ipx::remove_all_memory_map $core

@interfaces@

set map [ipx::add_memory_map @control@ $core]
configure [ipx::get_bus_interfaces @control@ -of_objects $core] slave_memory_map_ref @control@
set block [configure [ipx::add_address_block registers $map] range @range@ width 32 usage register]

@registers@

ipx::create_xgui_files $core
ipx::update_checksums $core
ipx::check_integrity $core
ipx::save_core $core
close_project -delete
