package sarif

import (
	"cmp"
	"slices"
	"strings"
)

// component is the tool itself, or one of its extensions.
type component struct {
	Name, GUID string
	Rules      []rule
}

type rule struct {
	ID                   string
	DefaultConfiguration struct{ Level string }
}

// reference names a rule by its ID, or by its index in a component.
type reference struct {
	ID            string
	Index         *int
	ToolComponent struct {
		Name, GUID string
		Index      *int
	}
}

// rules holds all that one run says about its rules.
type rules struct {
	driver     component
	extensions []component
	defaults   map[string]string // levels, by id
	overrides  map[string]string
}

func (r run) indexRules() rules {
	known := rules{r.Tool.Driver, r.Tool.Extensions, map[string]string{}, map[string]string{}}
	for _, part := range append([]component{known.driver}, known.extensions...) {
		for _, each := range part.Rules {
			known.defaults[each.ID] = cmp.Or(known.defaults[each.ID], each.DefaultConfiguration.Level)
		}
	}
	for _, call := range r.Invocations {
		for _, override := range call.RuleConfigurationOverrides {
			known.overrides[known.find(override.Descriptor).ID] = override.Configuration.Level
		}
	}
	return known
}

// resolve returns the id of a result's rule, and the result's level.
func (known rules) resolve(found result) (id, level string) {
	named := found.Rule
	named.ID = cmp.Or(named.ID, found.RuleID)
	named.Index = cmp.Or(named.Index, found.RuleIndex)
	its := known.find(named)
	parent, _, _ := strings.Cut(its.ID, "/") // an id can go on, to name a part of a rule
	level = cmp.Or(found.Level, known.overrides[its.ID], its.DefaultConfiguration.Level,
		known.defaults[its.ID], known.defaults[parent], "warning")
	return cmp.Or(named.ID, its.ID), level
}

func (known rules) find(named reference) rule {
	part := known.driver
	wanted := named.ToolComponent
	at := slices.IndexFunc(known.extensions, func(c component) bool {
		return wanted.GUID != "" && wanted.GUID == c.GUID || wanted.Name != "" && wanted.Name == c.Name
	})
	if isIndex(wanted.Index, len(known.extensions)) {
		at = *wanted.Index
	}
	if at >= 0 {
		part = known.extensions[at]
	}
	if isIndex(named.Index, len(part.Rules)) {
		return part.Rules[*named.Index]
	}
	return rule{ID: named.ID}
}

func isIndex(index *int, length int) bool { return index != nil && *index >= 0 && *index < length }
