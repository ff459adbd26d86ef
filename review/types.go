//go:build unix

package review

import "github.com/ws/ws/internal/diff"

// Side says who wins a conflict.
type Side = diff.Side

const (
	Neither Side = diff.Neither // leave it a conflict
	Mine    Side = diff.Mine    // the real file
	Theirs  Side = diff.Theirs  // the workspace's
)

// Span is a range of a line's bytes.
type Span = diff.Span
