// Package rollback makes a list of file changes happen wholly or not at all,
// through crashes, power cuts and full disks.
//
// A transaction goes through these stages, with journal records in brackets:
//
//	[tx.begin]   says where staging will be
//	stage        new content is written beside its target's filesystem, and synced
//	[tx.intent]  names the synced list of swaps
//	swap         each entry trades places with its staged one by renameat2; what
//	             comes out is checked against what the plan expected; all is synced
//	[tx.commit]  the one instant at which the change takes effect
//	tidy         locks are released and staging outside the state is removed
//	[tx.end]
//
// A whole new or deleted directory is one swap. Nothing is ever overwritten:
// displaced entries end up in the transaction's directory, from where a later
// plan can put them back.
//
// Without a commit record, Recover swaps everything back. It goes by inode
// numbers rather than by a record of progress, so it can be interrupted and run
// again. An entry that the user edited after the crash is left as it is, and
// the transaction's directory is then renamed to end in ".rescued". The caller
// may delete any other that neither a commit record nor Pending names.
//
// It assumes that a rename survives a power cut wholly or not at all, that what
// was synced stays, and that inode numbers last. It assumes no order between
// unsynced changes to different names. An edit shows in a file's inode, mode,
// size or modification time; one that keeps all four is displaced unnoticed.
package rollback
