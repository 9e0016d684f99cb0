/* Puts the code that a hook runs side by side. The kernel maps a program 64 KB at a time as it is
   first touched, and that is most of what a hook costs. A pattern that matches nothing does no harm. */
SECTIONS {
    .text.hook : {
        *(.text.main .text.*7hooktel3run* .text.*7hooktel5spool* .text.*hooktel..spool..*)
        *(.text.*7hooktel4home* .text.*7hooktel8platform* .text.*hooktel..platform..*)
        *(.text.*7hooktel6record2id* .text.*7hooktel6record4tags* .text.*7hooktel6record4time*)
        *(.text.*format_escaped_str* .text.*from_utf8_lossy* .text.*xxh3* .text.*do_reserve_and_handle*)
        *(.text.*Concat*concat* .text.*CharSearcher*next_match* .text.*finish_grow*)
    }
} INSERT BEFORE .text;
