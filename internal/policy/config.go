package policy

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/policy/agent"
)

// File is the checked content of one configuration file. The zero File stands for a file that does not exist.
type File struct {
	Path string
	// Hash is the SHA-256 of the file's bytes, in hex. Trust is given to a hash, so any edit ends it.
	Hash    string
	Sandbox Settings
	Checks  []Check
	// Protect holds patterns for the paths whose change is a blocking finding.
	Protect []string
	// Block names further Rules that stop an apply.
	Block  []string
	Agents map[string]agent.Preset
	Kube   Kube

	// KeepUndo, KeepAudit and MaxUndo are the limits that [Config.Retention] combines. Zero means not set.
	KeepUndo, KeepAudit time.Duration
	MaxUndo             int64
}

// Check is one [[check]] section: a command that judges a change before a commit or an apply. docs/checks.md explains
// the keys.
type Check struct {
	Name     string   `toml:"name"`
	Run      string   `toml:"run"`
	Files    []string `toml:"files"`
	Fix      bool     `toml:"fix"`
	On       []string `toml:"on"`
	Dir      string   `toml:"dir"`
	Image    string   `toml:"image"`
	Profile  string   `toml:"profile"`
	Stdin    string   `toml:"stdin"`
	Format   string   `toml:"format"`
	Severity string   `toml:"severity"` // the lowest SARIF level that blocks

	// FromProject means that the check comes from the project's file, and not from the user's.
	FromProject bool `toml:"-"`
	// Untrusted means that the check comes from a project's file that the user has not trusted.
	Untrusted bool `toml:"-"`
}

// Rules are the names of the findings that ws itself makes in a review.
var Rules = []string{
	"git-exec", "protected", "setuid", "secret", "auto-run", "mass-delete", "link-escape", "hidden-text",
	"in-use", "unchecked", "unfinished", "moved-out", "dropped", "damaged",
}

// severities are the SARIF levels in rising order, followed by the value for a check that never blocks.
var severities = []string{"note", "warning", "error", "never"}

// scalar is a value that may be written as a number or as a string, such as 90 or "90s".
type scalar string

func (s *scalar) UnmarshalText(text []byte) error {
	*s = scalar(text)
	return nil
}

// document is a configuration file as it is written. A field whose name ends in 2 is a second spelling of a key.
type document struct {
	Sandbox struct {
		Profile, Net, Backend             string
		Runtime, Image, At                string
		Hide, Show, Share, Cow, Env       []string
		Secret                            []string
		Timeout, Memory, Disk, Pids, CPUs scalar

		AllowHost  []string `toml:"allow-host"`
		AllowHost2 []string `toml:"allow_host"`
		KillOn     []string `toml:"kill_on"`
		KillOn2    []string `toml:"kill-on"`
		HighRisk   string   `toml:"high-risk-runtime"`
		HighRisk2  string   `toml:"high_risk_runtime"`
	}
	Agent  map[string]agent.Preset
	Check  []Check
	Kube   Kube
	Review struct{ Protect, Block []string }
	GC     struct {
		Keep     scalar
		MaxSize  scalar `toml:"max_size"`
		MaxSize2 scalar `toml:"max-size"`
	}
	Audit struct{ Keep scalar }
}

const maxConfig = 1 << 20

// Load reads and checks the configuration file at path. It returns the zero File if there is no such file.
func Load(path string) (File, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return File{}, checkNoBrokenLink(path)
	}
	if err == nil && (!info.Mode().IsRegular() || info.Size() > maxConfig) {
		return File{}, fault.New(fault.Usage, "%s is not a regular file of at most 1 MiB", path).
			Next("move it away, or replace it with a configuration file")
	}
	raw, err := os.ReadFile(path)
	if err != nil {
		return File{}, fault.New(fault.Usage, "%w", err).Next("make the file readable")
	}
	// Text without a byte order mark is left alone, and neither decoder fails: the TOML decoder refuses bad UTF-8.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	r := reader{path: path, lines: strings.Split(string(text), "\n")}
	doc := r.decode(text)
	if r.err != nil {
		return File{}, r.err
	}
	file := r.convert(&doc)
	file.Path = path
	file.Hash = fmt.Sprintf("%x", sha256.Sum256(raw))
	return file, r.err
}

// checkNoBrokenLink fails if path is a link to a missing file. Otherwise the file's restrictions would lapse in silence
// when the link's target is moved.
func checkNoBrokenLink(path string) error {
	target, err := os.Readlink(path)
	if err != nil {
		return nil
	}
	return fault.New(fault.Usage, "%s is a link to %q, which does not exist", path, target).
		Next("restore that file, or remove the link")
}

// choice checks that a value is empty or one of the choices, in any letter case, and returns it in lower case.
func (r *reader) choice(key string, choices []string, value string) string {
	lower := strings.ToLower(value)
	if value != "" && !slices.Contains(choices, lower) {
		r.check(key, value, OneOf(value, choices))
	}
	return lower
}

// choices is choice for each value of a list, which it changes in place.
func (r *reader) choices(key string, choices, values []string) []string {
	for i, value := range values {
		values[i] = r.choice(key, choices, value)
	}
	return values
}

func (r *reader) globs(key string, globs []string) {
	for _, glob := range globs {
		if !validGlob(glob) {
			r.check(key, glob, fmt.Errorf("%q is not a valid pattern", glob))
		}
	}
}

// parsed returns the result of parse, or zero if the key is not set. It records a failure as a mistake.
func parsed[T any](r *reader, key string, value scalar, parse func(string) (T, error)) (result T) {
	if value != "" {
		var err error
		result, err = parse(string(value))
		r.check(key, string(value), err)
	}
	return result
}

// convert checks a document's values, and returns them as a File.
func (r *reader) convert(doc *document) File {
	in := &doc.Sandbox
	s := Settings{
		Profile:   r.choice("profile", append(slices.Clone(Profiles), Auto), in.Profile),
		Net:       r.choice("net", Nets, in.Net),
		Backend:   r.choice("backend", Backends, in.Backend),
		Runtime:   r.choice("runtime", Runtimes, in.Runtime),
		Image:     in.Image,
		At:        in.At,
		Hide:      in.Hide,
		Show:      in.Show,
		Share:     in.Share,
		Cow:       in.Cow,
		Env:       in.Env,
		Secret:    in.Secret,
		AllowHost: append(in.AllowHost, in.AllowHost2...),
		KillOn:    r.choices("kill_on", KillTriggers, append(in.KillOn, in.KillOn2...)),
		Timeout:   parsed(r, "timeout", in.Timeout, ParseDuration),
		Memory:    parsed(r, "memory", in.Memory, ParseSize),
		Disk:      parsed(r, "disk", in.Disk, ParseSize),
		CPUs:      parsed(r, "cpus", in.CPUs, ParseNumber),
		Pids:      int(parsed(r, "pids", in.Pids, ParseCount)),
	}
	if in.HighRisk != "" && in.HighRisk2 != "" {
		r.check("high-risk-runtime", in.HighRisk2, errors.New("it is also set as high_risk_runtime; keep one"))
	}
	s.HighRiskRuntime = r.choice("high-risk-runtime", Runtimes, cmp.Or(in.HighRisk, in.HighRisk2))
	r.check("at", s.At, checkAt(s.At))
	r.globs("hide", s.Hide)
	r.globs("protect", doc.Review.Protect)
	for _, host := range s.AllowHost {
		_, err := egress.ParseRules(host)
		r.check("allow-host", host, err)
	}
	for _, spec := range s.Secret {
		_, err := broker.Parse(spec)
		r.check("secret", spec, err)
	}
	if doc.GC.MaxSize != "" && doc.GC.MaxSize2 != "" {
		r.check("max_size", string(doc.GC.MaxSize2), errors.New("it is also set as max-size; keep one"))
	}
	for name, preset := range doc.Agent {
		r.checkAgent(name, preset)
	}
	for i := range doc.Check {
		r.convertCheck(&doc.Check[i], i)
	}
	return File{
		Sandbox:   s,
		Checks:    doc.Check,
		Agents:    doc.Agent,
		Kube:      r.convertKube(doc.Kube),
		Protect:   doc.Review.Protect,
		Block:     r.choices("block", Rules, doc.Review.Block),
		KeepUndo:  parsed(r, "keep", doc.GC.Keep, ParseDuration),
		KeepAudit: parsed(r, "keep", doc.Audit.Keep, ParseDuration),
		MaxUndo:   parsed(r, "max_size", max(doc.GC.MaxSize, doc.GC.MaxSize2), ParseSize),
	}
}

// convertCheck checks the values of one [[check]], and fills in its defaults.
func (r *reader) convertCheck(c *Check, index int) {
	if strings.TrimSpace(c.Run) == "" && r.err == nil {
		r.fail(r.lineOfCheck(index), `check: each check needs a command, as run = "…"`)
	}
	if c.Name == "" {
		c.Name = "check-" + strconv.Itoa(index+1)
	}
	c.Dir = filepath.Clean(c.Dir)
	if !filepath.IsLocal(c.Dir) {
		r.check("dir", c.Dir, errors.New("it must be a directory inside the project"))
	}
	r.globs("files", c.Files)
	c.On = r.choices("on", []string{"commit", "apply"}, c.On)
	c.Profile = r.choice("profile", Profiles, c.Profile)
	c.Stdin = r.choice("stdin", []string{"patch"}, c.Stdin)
	c.Format = r.choice("format", []string{"text", "sarif"}, c.Format)
	c.Severity = r.choice("severity", severities, c.Severity)
	if c.Severity != "" && c.Format != "sarif" {
		r.check("severity", c.Severity, errors.New(`it only applies with format = "sarif"`))
	}
	if c.On == nil {
		c.On = []string{"commit"}
		if !c.Fix {
			c.On = append(c.On, "apply")
		}
	}
}
