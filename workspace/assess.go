package workspace

import (
	"github.com/ws/ws/internal/policy/assess"
)

// Assessment says how risky a command looks. It is only advice: the sandbox is what protects the user.
type Assessment struct {
	Level   string   `json:"level"`   // low, medium or high
	Reasons []string `json:"reasons"` // why the command has that level
}

// Assess ranks the risk of a shell script without running it. A script whose effect can't be worked out is never ranked
// low.
func Assess(script string) Assessment {
	level, reasons := assess.Script(script)
	return Assessment{level.String(), reasons}
}
