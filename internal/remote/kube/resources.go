package kube

import (
	"context"
	"strconv"
)

// Under a ResourceQuota on CPU or memory, the cluster makes a pod only if every container has a request for that, or a
// limit if the quota is on limits. A limit counts as a request too. A quota charges a pod for its largest container,
// since those run one after the other.

// ownMemory is added to the task's memory limit, for ws itself.
const ownMemory = 128 << 20

// leastRequests are what a container asks for if it has no limit.
var leastRequests = map[string]string{"cpu": "100m", "memory": strconv.Itoa(ownMemory)}

// DefaultedRequests returns the resources for which the namespace's LimitRanges give a container a request. Those must
// be left to the namespace, since a LimitRange may refuse any other amount. A user who may not read them gets none.
func (c Cluster) DefaultedRequests(ctx context.Context) map[string]bool {
	type limitRange struct {
		Spec struct {
			Limits []struct{ DefaultRequest map[string]string } // the server fills it in from any other bound
		}
	}
	ranges, _ := get[limitRange](ctx, c, "limitranges")
	defaulted := map[string]bool{}
	for _, r := range ranges {
		for _, limit := range r.Spec.Limits {
			for resource := range limit.DefaultRequest {
				defaulted[resource] = true
			}
		}
	}
	return defaulted
}

// resources returns the resources of a container that has the Job's CPUs, and these limits in bytes. 0 is no limit.
func (j Job) resources(memory, disk int64) object {
	limits := object{}
	if j.CPUs > 0 {
		limits["cpu"] = strconv.Itoa(max(int(j.CPUs*1000), 1)) + "m"
	}
	if memory > 0 {
		limits["memory"] = strconv.FormatInt(memory, 10)
	}
	if disk > 0 {
		limits["ephemeral-storage"] = strconv.FormatInt(disk, 10)
	}
	requests := object{}
	for resource, amount := range leastRequests {
		if limits[resource] == nil && !j.Defaulted[resource] {
			requests[resource] = amount
		}
	}
	return object{"limits": limits, "requests": requests}
}
