// Package reftable reads the stacks of tables in which git can keep refs and their logs, and
// writes one more table for a stack. No well-kept Go library does that, and git itself can't be
// asked about a stack without the objects that it names.
//
// A stack is a directory. Its file tables.list names the tables, oldest first. A table never
// changes: an update is a new table, whose records hide older ones with the same key. A record
// without a value, a tombstone, deletes. Now and then git compacts several tables into one.
//
//	header         version, block size, range of update indexes; in version 2, the hash too
//	ref blocks     keyed by name; then perhaps their index
//	object blocks  which ref blocks mention an object; then perhaps their index
//	log blocks     keyed by name and update index, newest first, and deflated; then perhaps their index
//	footer         the header again, where each section starts, and a CRC-32 of the footer
//
// Any section may be missing. A block holds records in order of key. Each key is stored as the
// length that it shares with the one before, and the rest. A restart is a record that shares
// nothing, and a block ends with a list of them for binary search. Zeros may pad a block to the
// block size. An update index is a counter that runs through the whole stack and orders each log.
//
// Reading takes every record in turn, so it passes over indexes and object blocks. A task may
// have written the tables: every length is checked, and what they may expand to is limited.
// Whether the names are ones that git allows, and whether the objects exist, is for the caller to judge.
package reftable
