// Package review shows a person what applying a workspace would do. It changes none of the user's files.
//
// Package plan merges a workspace with the real files, and gives one Change for each path. A Review is such a plan
// together with its findings. A Finding is something in the changes that deserves a look, such as a credential or a new
// git hook. Each finding has a rule, and a blocking finding stops an apply until the user allows the rule.
//
// A caller classifies the review, calls Inspect for the findings, and Redact if the reader must not see some files.
// WriteDiff, WriteStatus, WriteStat, WriteNames and WritePatch then print the review, and Report gives it as JSON.
// A front end that draws the changes itself uses Listed and DiffOf.
//
// # Invariants
//
//   - The plan that is printed is the plan that is applied, so the two can't differ.
//   - A task can't use git to keep content from the findings. What is only staged or committed is inspected too, and
//     so is a directory that only the task's own .gitignore ignores.
//   - A guard that fails does not pass in silence: the failure is a finding of the rule Unchecked, which blocks.
//   - The real content of a Hidden change is never printed.
//
// # Example
//
// A task adds a token to config.go and commits the file, and then takes the token out in a second commit. The working
// file ends as it began, so the plan changes only git's state. Inspect reads the two commits, finds a line that no
// working file shows, and reports the rule "secret" at config.go, with the commit's name in the message.
//
// A new rule goes in findings.go, or in content.go if the rule reads files.
package review
