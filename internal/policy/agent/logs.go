package agent

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// mostLogs bounds the conversations that a run can resume, since each is a mount of its own.
const mostLogs = 200

// LogsAbout returns the latest conversation files beneath dir that began in a project, newest first. It relies on the
// format of Codex, which names its files by date, and records the working directory near the start of each.
func LogsAbout(dir, project string) (logs []string) {
	var all []string
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.HasSuffix(path, ".jsonl") {
			all = append(all, path)
		}
		return nil // the agent can't resume what can't be listed either
	})
	began := regexp.MustCompile(`"cwd": ?("(?:[^"\\]|\\.)*")`)
	for _, path := range slices.Backward(all) {
		var place string
		if match := began.FindSubmatch(startOf(path)); match != nil && json.Unmarshal(match[1], &place) == nil {
			if strings.HasPrefix(filepath.Clean(place)+"/", project+"/") && len(logs) < mostLogs {
				logs = append(logs, path)
			}
		}
	}
	return logs
}

func startOf(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 8<<10)) // an unreadable file belongs to no project
	return start
}
