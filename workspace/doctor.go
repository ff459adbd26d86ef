package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/doctor"
	"github.com/ws/ws/internal/policy"
)

// Diagnosis is one thing that Doctor looked at.
type Diagnosis struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	// Optional marks a gap that ws works around, and that doesn't fail the whole.
	Optional bool   `json:"optional"`
	Remedy   string `json:"remedy,omitempty"`
}

// Doctor reports what this machine and project support, and tries to break out
// of real sandboxes over fixtures of its own. It never touches the project.
func (p *Project) Doctor(ctx context.Context) []Diagnosis {
	return convert(doctor.Examine(ctx, p.inner), func(d doctor.Diagnosis) Diagnosis { return Diagnosis(d) })
}

// ShownToAgents names what the agent profile shows of home, beside an agent's own files.
func (p *Project) ShownToAgents() ([]string, error) {
	config, err := p.inner.Config()
	if err != nil {
		return nil, err
	}
	resolved, err := config.Resolve(policy.Request{
		Flags:  policy.Settings{Profile: policy.Agent},
		Dir:    p.inner.Dir,
		Assess: func() string { return policy.Agent },
	})
	shown := policy.Except(resolved.Home(p.inner.User(), p.inner.Root).Shown, nil)
	return convert(shown, p.inner.Abbreviate), err
}
