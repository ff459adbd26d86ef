package kube

import (
	"encoding/json"
	"testing"
)

func TestWhichPoliciesLoosenAJobs(t *testing.T) {
	const (
		out      = `"policyTypes": ["Egress"], "egress": `
		allOut   = out + `[{}]`
		registry = `"to": [{"ipBlock": {"cidr": "192.0.2.1/32"}}]`
	)
	selecting := func(expression string) string {
		return allOut + `, "podSelector": {"matchExpressions": [` + expression + `]}`
	}
	cases := map[string]bool{
		allOut: true,
		`"policyTypes": ["Ingress"], "ingress": [{}]`: true,
		`"policyTypes": ["Ingress", "Egress"]`:        false,
		`"policyTypes": ["Ingress"], "egress": [{}]`:  false,

		out + `[{"to": [{"namespaceSelector": {}}], "ports": [{"protocol": "UDP", "port": 53}]}]`: true,
		out + `[{` + registry + `}]`: true,
		out + `[{` + registry + `, "ports": [{"protocol": "TCP", "port": 443}]}]`:                 false,
		out + `[{` + registry + `, "ports": [{"protocol": "TCP", "port": 443, "endPort": 500}]}]`: true,
		out + `[{"to": [{"ipBlock": {"cidr": "10.0.0.0/24"}}]}]`:                                  false,
		out + `[{"to": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}]`:                                   true,

		allOut + `, "podSelector": {"matchLabels": {"app": "web"}}`:                 false,
		allOut + `, "podSelector": {"matchLabels": {"ws.dev/job": "ws-2"}}`:         false,
		selecting(`{"key": "ws.dev/job", "operator": "DoesNotExist"}`):              false,
		selecting(`{"key": "job-name", "operator": "Exists"}`):                      true,
		selecting(`{"key": "app", "operator": "NotIn", "values": ["db"]}`):          true,
		selecting(`{"key": "` + indexKey + `", "operator": "In", "values": ["3"]}`): true,
	}
	j := Job{Name: "ws-1", Egress: []Destination{{"192.0.2.1/32", 443}, {"10.0.0.0/16", 0}}}
	for spec, want := range cases {
		var p networkPolicy
		if err := json.Unmarshal([]byte(`{"spec": {`+spec+`}}`), &p); err != nil {
			t.Fatal(spec, err)
		}
		if p.loosens(j) != want {
			t.Errorf("%s: want %v", spec, want)
		}
	}
}
