package workspace

import (
	"github.com/ws/ws/internal/policy/assess"
)

// Assessment is advice about a command. The sandbox is the guard.
type Assessment struct {
	Level   string   `json:"level"` // low, medium or high
	Reasons []string `json:"reasons"`
}

// Assess ranks a shell script without running it. What it can't see through is never low.
func Assess(script string) Assessment {
	level, reasons := assess.Script(script)
	return Assessment{level.String(), reasons}
}
