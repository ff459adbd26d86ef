//go:build linux

package workspace

import (
	"github.com/ws/ws/internal/assess"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/text"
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

// profileFor is the profile that auto stands for.
func (p *Project) profileFor(argv []string) string {
	level, reasons := assess.Script(text.Script(argv))
	profile := map[assess.Level]string{assess.Low: policy.Standard, assess.Medium: policy.Agent, assess.High: policy.Untrusted}[level]
	if level != assess.Low {
		p.notify("using the " + profile + " profile: " + text.Line(reasons[0]))
	}
	return profile
}
