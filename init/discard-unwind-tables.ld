/* A panic aborts the executor, so nothing ever unwinds. The tables for that are a tenth of its size. */
SECTIONS { /DISCARD/ : { *(.eh_frame .gcc_except_table*) } } INSERT AFTER .text;
