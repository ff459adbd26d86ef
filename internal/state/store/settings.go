package store

import "github.com/ws/ws/internal/base/text"

// RunSettings are the settings of a run's sandbox, so that a later command can compare them with its own and join
// under them. The fields are those of policy.Settings; Run has the patterns of hidden paths. They leave out what the
// run has only for its agent: that agent's own hosts, and a login that holds placeholders.
type RunSettings struct {
	Profile   string     `json:"profile"`
	Net       string     `json:"net"`
	Runtime   string     `json:"runtime"`
	Image     text.Raw   `json:"image,omitempty"`
	AllowHost []string   `json:"allow_host,omitempty"`
	Show      []text.Raw `json:"show,omitempty"`
	Share     []text.Raw `json:"share,omitempty"`
	KillOn    []string   `json:"kill_on,omitempty"`
	Secret    []string   `json:"secret,omitempty"` // names and hosts, never values
	Memory    int64      `json:"memory,omitempty"`
	Disk      int64      `json:"disk,omitempty"`
	Pids      int        `json:"pids,omitempty"`
	CPUs      float64    `json:"cpus,omitempty"`
}
