// Command ws runs any command over a project in a copy-on-write sandbox, shows
// what it changed, and applies that atomically or throws it away.
//
// The flags and wording are in internal/front/cli, and the work is done by package workspace. The tests here run the
// scripts under testdata/script. Package workspace defines the words that users meet, and docs/architecture.md has the
// rest and says where new code goes.
//
// # From ws try to ws apply
//
// Each verb goes from package cli to a method of package workspace, and from there to the packages below. "ws try make"
// runs make as a task, which is a command in a sandbox:
//
//	run/session       takes the command through the rest of this list
//	policy            decides what the task may see and do
//	run/backend       makes the task's view: the real files, with the workspace's earlier changes on top
//	sandbox/native    confines the task, whose writes go to a private directory
//	overlay           stores those writes as a layer, together with what each path held before
//	state/store       records the layer in the journal, as the workspace's next step
//
// Then ws exits, and the real files are as they were. The workspace is only journal records and the files that they
// name, so any later ws can run another task in it, review it or discard it. The user may edit the real files
// meanwhile. "ws apply" goes on from there:
//
//	ops/pending       combines the layers into one change for each path
//	merge/plan        merges those changes with the real files as they are now; git/gitmerge merges git's state
//	review            looks for findings, such as a new git hook, which can stop the apply
//	ops/gate          runs the project's checks on the merged files, and then calls ops/pending again
//	rollback          swaps the merged files into place, all or none, and keeps the old ones for "ws undo"
package main
