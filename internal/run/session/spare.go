package session

import (
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
)

// Spare is a sandbox that boots while its owner works out which commands to run. It has no view and no restrictions
// yet. The first command that needs the same namespaces takes the sandbox, and any other command launches its own.
// Commands may share a Spare, and may run at once.
type Spare struct{ early *earlyLaunch }

// NewSpare starts booting a sandbox for background commands with the given settings. It returns nil if the settings are
// invalid, or call for gVisor or an image. The caller must call Close.
func NewSpare(p *project.Project, config policy.Config, o Overrides) *Spare {
	resolved, err := config.Resolve(policy.Request{
		Flags:  o.Settings,
		Dir:    p.Dir,
		Floor:  o.AtLeast,
		Assess: func() string { return policy.Standard },
	})
	if err != nil || resolved.Runtime != policy.Native || resolved.Image != "" {
		return nil
	}
	runtime := control.Isolations[0].Runtime
	return &Spare{launchEarly(runtime, sandbox.Options{OwnNetwork: needsOwnNetwork(runtime, resolved)})}
}

// isUnused reports whether the spare still has its sandbox. A nil Spare has none.
func (s *Spare) isUnused() bool { return s != nil && !s.early.isTaken.Load() }

// Close ends the sandbox, unless a command has taken it. A nil Spare has nothing to close.
func (s *Spare) Close() {
	if s != nil {
		s.early.drop()
	}
}
