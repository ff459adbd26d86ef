package policy

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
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
	"unicode/utf16"

	"github.com/pelletier/go-toml/v2"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/policy/agent"
)

// File is one configuration file. The zero File is one that does not exist.
type File struct {
	Path    string
	Hash    string
	Sandbox Settings
	Checks  []Check
	Protect []string
	Block   []string
	Agents  map[string]agent.Preset
	Kube    Kube

	KeepUndo, KeepAudit time.Duration
	MaxUndo             int64
}

// Check is a command that judges a change.
type Check struct {
	Name     string   `toml:"name"`
	Run      string   `toml:"run"`
	Files    []string `toml:"files"`
	Fix      bool     `toml:"fix"`
	On       []string `toml:"on"`
	Dir      string   `toml:"dir"`
	Image    string   `toml:"image"`
	Stdin    string   `toml:"stdin"`
	Format   string   `toml:"format"`
	Severity string   `toml:"severity"` // the lowest SARIF level that blocks

	FromProject bool `toml:"-"`
	Untrusted   bool `toml:"-"` // and the user has not accepted that file
}

// Rules are the findings that ws itself makes.
var Rules = []string{
	"git-exec", "protected", "setuid", "secret", "auto-run", "mass-delete", "link-escape", "hidden-text",
	"in-use", "unchecked", "unfinished", "moved-out", "dropped", "damaged",
}

// Severities are the SARIF levels in rising order, then the one that never blocks.
var Severities = []string{"note", "warning", "error", "never"}

// scalar takes a number or a string, as people write either.
type scalar string

func (s *scalar) UnmarshalText(text []byte) error {
	*s = scalar(text)
	return nil
}

type document struct {
	Sandbox struct {
		Profile, Net, Backend             string
		Runtime, Image                    string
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

// Load reads the configuration file at path, if there is one.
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
	sum := sha256.Sum256(raw)
	r := reader{path: path, text: normalize(raw)}
	mistake, line := firstMistake(r.text)
	if line > 0 {
		return File{}, r.failAt(line, mistake)
	}
	var doc document
	if err := toml.NewDecoder(bytes.NewReader(r.text)).DisallowUnknownFields().Decode(&doc); err != nil {
		return File{}, r.explain(err)
	}
	file := r.convert(&doc)
	file.Path = path
	file.Hash = hex.EncodeToString(sum[:])
	return file, r.err
}

// checkNoBrokenLink keeps restrictions from lapsing in silence when a linked file is moved.
func checkNoBrokenLink(path string) error {
	target, err := os.Readlink(path)
	if err != nil {
		return nil
	}
	return fault.New(fault.Usage, "%s is a link to %q, which does not exist", path, target).
		Next("restore that file, or remove the link")
}

// normalize undoes what editors do to text: byte order marks, UTF-16 and line endings.
func normalize(data []byte) []byte {
	orders := map[string]binary.ByteOrder{"\xff\xfe": binary.LittleEndian, "\xfe\xff": binary.BigEndian}
	for mark, order := range orders {
		if bytes.HasPrefix(data, []byte(mark)) {
			units := make([]uint16, len(data)/2)
			for i := range units {
				units[i] = order.Uint16(data[2*i:])
			}
			data = []byte(string(utf16.Decode(units)))
		}
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}

// reader checks a document's values, and keeps the first complaint.
type reader struct {
	path string
	text []byte
	err  error
}

func (r *reader) failAt(line int, message string) error {
	return fault.New(fault.Usage, "%s:%d: %s", r.path, line, shortened(message)).
		Next("correct that line; docs/configuration.md lists the keys")
}

// shortened keeps the start of a message, which names the key, and its end, which says what is wrong.
func shortened(message string) string {
	const kept = 250
	if len(message) <= 2*kept {
		return message
	}
	return strings.ToValidUTF8(message[:kept]+"…"+message[len(message)-kept:], "")
}

func (r *reader) explain(err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return r.failAt(line, fmt.Sprintf("unknown key %q", strings.Join(unknown.Errors[0].Key(), ".")))
	}
	line := 1
	column := 1
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column = at.Position()
	}
	lines := strings.Split(string(r.text), "\n")
	culprit := lines[min(line, len(lines))-1]
	message := reword(strings.TrimPrefix(err.Error(), "toml: "), culprit[min(column-1, len(culprit)):])
	return r.failAt(line, fmt.Sprintf("%.200s, in %.200q", message, strings.TrimSpace(culprit)))
}

// check records err against the line that sets key to value.
func (r *reader) check(key, value string, err error) {
	if err == nil || r.err != nil {
		return
	}
	r.err = r.failAt(r.lineOf(key, value), key+": "+err.Error())
}

// lineOf returns the first line that has value, from a line that has key on; 1 if there is none.
func (r *reader) lineOf(key, value string) int {
	key = strings.ReplaceAll(key, "_", "-")
	seenKey := false
	for n, text := range strings.Split(string(r.text), "\n") {
		if strings.Contains(strings.ReplaceAll(strings.ToLower(text), "_", "-"), key) {
			seenKey = true
		}
		isComment := strings.HasPrefix(strings.TrimSpace(text), "#")
		if seenKey && !isComment && strings.Contains(text, value) {
			return n + 1
		}
	}
	return 1
}

// lineOfCheck returns the line of a check's [[check]]; if it has none, the first that mentions checks.
func (r *reader) lineOfCheck(index int) int {
	for n, text := range strings.Split(strings.ToLower(string(r.text)), "\n") {
		if !strings.HasPrefix(strings.Join(strings.Fields(text), ""), "[[check]]") {
			continue
		}
		if index == 0 {
			return n + 1
		}
		index--
	}
	return r.lineOf("check", "")
}

func (r *reader) choices(key string, choices []string, values ...string) {
	for _, value := range values {
		if value != "" {
			r.check(key, value, OneOf(value, choices))
		}
	}
}

func (r *reader) globs(key string, globs []string) {
	for _, glob := range globs {
		if !ValidGlob(glob) {
			r.check(key, glob, fmt.Errorf("%q is not a valid pattern", glob))
		}
	}
}

func parsed[T int64 | float64 | time.Duration](
	r *reader,
	key string,
	value scalar,
	parse func(string) (T, error),
) (result T) {
	if value != "" {
		var err error
		result, err = parse(string(value))
		r.check(key, string(value), err)
	}
	return result
}

func (r *reader) convert(doc *document) File {
	in := &doc.Sandbox
	s := Settings{
		Profile:   in.Profile,
		Net:       in.Net,
		Backend:   in.Backend,
		Runtime:   in.Runtime,
		Image:     in.Image,
		Hide:      in.Hide,
		Show:      in.Show,
		Share:     in.Share,
		Cow:       in.Cow,
		Env:       in.Env,
		Secret:    in.Secret,
		AllowHost: append(in.AllowHost, in.AllowHost2...),
		KillOn:    append(in.KillOn, in.KillOn2...),
		Timeout:   parsed(r, "timeout", in.Timeout, ParseDuration),
		Memory:    parsed(r, "memory", in.Memory, ParseSize),
		Disk:      parsed(r, "disk", in.Disk, ParseSize),
		CPUs:      parsed(r, "cpus", in.CPUs, ParseNumber),
		Pids:      int(parsed(r, "pids", in.Pids, ParseCount)),
	}
	r.choices("profile", append(slices.Clone(Profiles), Auto), s.Profile)
	r.choices("net", Nets, s.Net)
	r.choices("backend", Backends, s.Backend)
	r.choices("runtime", Runtimes, s.Runtime)
	r.choices("high-risk-runtime", Runtimes, in.HighRisk, in.HighRisk2)
	if in.HighRisk != "" && in.HighRisk2 != "" {
		r.check("high-risk-runtime", in.HighRisk2, errors.New("it is also set as high_risk_runtime; keep one"))
	}
	s.HighRiskRuntime = cmp.Or(in.HighRisk, in.HighRisk2)
	r.choices("kill_on", KillTriggers, s.KillOn...)
	r.choices("block", Rules, doc.Review.Block...)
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
		Block:     doc.Review.Block,
		KeepUndo:  parsed(r, "keep", doc.GC.Keep, ParseDuration),
		KeepAudit: parsed(r, "keep", doc.Audit.Keep, ParseDuration),
		MaxUndo:   parsed(r, "max_size", max(doc.GC.MaxSize, doc.GC.MaxSize2), ParseSize),
	}
}

func (r *reader) convertCheck(c *Check, index int) {
	if strings.TrimSpace(c.Run) == "" && r.err == nil {
		r.err = r.failAt(r.lineOfCheck(index), `check: each check needs a command, as run = "…"`)
	}
	if c.Name == "" {
		c.Name = "check-" + strconv.Itoa(index+1)
	}
	c.Dir = filepath.Clean(c.Dir)
	if !filepath.IsLocal(c.Dir) {
		r.check("dir", c.Dir, errors.New("it must be a directory inside the project"))
	}
	r.globs("files", c.Files)
	r.choices("on", []string{"commit", "apply"}, c.On...)
	r.choices("stdin", []string{"patch"}, c.Stdin)
	r.choices("format", []string{"text", "sarif"}, c.Format)
	r.choices("severity", Severities, c.Severity)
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
