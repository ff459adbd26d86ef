// Package rollback makes a list of file changes happen wholly or not at all, through crashes, power cuts and full
// disks.
//
// A plan, here, is the list of file operations that remains once all merging is done, and a transaction carries out one
// plan. New content is first staged: written to a slot, which is a path in a staging directory on the same filesystem
// as the real path. A swap is the rename that makes a real path and its slot trade places. A whole new or deleted
// directory is one swap. The intent is the stored list of a transaction's swaps.
//
// A transaction goes through these stages, with its journal records in brackets:
//
//	[tx.begin]   says where the staging directories will be
//	stage        new content and the intent are written, and synced
//	[tx.intent]  holds the hash of the intent
//	swap         each entry trades places with its slot by renameat2; what
//	             comes out is checked against what the plan expected; all is synced
//	[tx.commit]  the one instant at which the change takes effect
//	tidy         locks are released, and staging outside the state is removed
//	[tx.end]
//
// # Invariants
//
//   - No real path changes before the intent is durable, and the commit is recorded only once every swap is durable.
//   - Nothing is overwritten. Displaced entries end up in the transaction's directory, from where a later plan can put
//     them back.
//   - Without a commit record, Recover swaps everything back. It goes by inode numbers, not by a record of progress, so
//     it can be interrupted and run again.
//   - Recover leaves alone an entry that the user edited after the crash. It then renames the transaction's directory
//     to end in ".rescued". The caller may delete any other transaction's directory that neither a commit record nor
//     Pending names.
//
// For example, a plan replaces the files a and b, and the power fails after a is swapped. The next command finds
// tx.intent without tx.commit, and calls Recover. The slot of b still holds the staged inode, so b was never swapped.
// The slot of a holds another inode, and a is still the file that was staged, so Recover swaps a back.
//
// # Assumptions
//
// A rename survives a power cut wholly or not at all, what was synced stays, and inode numbers last. No order is
// assumed between unsynced changes to different names. An edit shows in a file's inode, mode, size, mtime or ctime. A
// rename changes the ctime too, so an edit that shows only there is missed if it comes in the instant before the swap,
// or if the file has several names.
package rollback
