// Package tui is the interactive side of a review: the full-screen browser, the
// hunk-by-hunk prompt, and the user's own diff tool. It writes nothing to the
// project. It returns a Choice, which the caller applies in one transaction.
package tui
