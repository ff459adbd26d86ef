// Package review shows a person what applying a workspace would do. It changes none of the user's files.
//
// Package plan merges a workspace with the real files, and gives one Change for each path. A Review is such a plan
// together with its findings. A Finding is something in the changes that deserves a look, such as a credential or a new
// git hook. Each finding has a rule, and a blocking finding stops an apply until the user allows the rule.
//
// A caller calls Classify, which tells the project's files from ignored files, git's and those outside the project. It
// then calls Inspect for the findings, and Redact if the reader must not see some files. WriteDiff, WriteStatus,
// WriteStat, WriteNames and WritePatch then print the review, and Report gives it as JSON. A front end that draws the
// changes itself uses Listed and DiffOf.
//
// # Invariants
//
//   - The plan that is printed is the plan that is applied, so the two can't differ.
//   - A task can't use git to keep content from the findings. What is only staged or committed is inspected too, and
//     so is a directory that only the task's own .gitignore ignores.
//   - An inspection that can't be made does not pass in silence: the failure is a finding of the rule Unchecked, which
//     blocks.
//   - The real content of a file that was hidden from the task (Change.Hidden) is never printed.
//
// # Example
//
// A task adds a token to config.go and commits the file, and then takes the token out in a second commit. The working
// file ends as it began, so the plan changes only git's state. Inspect reads the two commits, finds a line that no
// working file shows, and reports the rule "secret" at config.go, with the commit's name in the message.
//
// # Adding a rule
//
// A new rule goes in findings.go, or in content.go if the rule reads files. A rule that needs more than the plan, such
// as how the task ended, goes in package pending, which passes its findings in Rules.Others. Add the rule's name to
// policy.Rules, or --allow refuses the name, and describe the rule in docs/review.md.
//
// A finding is only a note unless its rule is listed as blocking: in Inspect if it always blocks, in applyRules of
// package pending if it blocks an apply by default, or in the configuration. To let a rule about content block, name it
// in Rules.blocksContent too.
package review
