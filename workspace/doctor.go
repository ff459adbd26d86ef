//go:build linux

package workspace

import (
	"context"

	"github.com/ws/ws/internal/doctor"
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
