package v1alpha1

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Queue is a share of the cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=mq
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Parent",type=string,JSONPath=".spec.parent"
// +kubebuilder:printcolumn:name="Usage",type=string,JSONPath=".status.summary",description="Used, guaranteed and limit of each resource with a quota."
// +kubebuilder:printcolumn:name="Pending",type=integer,JSONPath=".status.pendingPods"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="Weight",type=integer,JSONPath=".spec.weight",priority=1
// +kubebuilder:printcolumn:name="Policy",type=string,JSONPath=".spec.policy",priority=1
// +kubebuilder:printcolumn:name="Paused",type=boolean,JSONPath=".spec.paused",priority=1
// +kubebuilder:printcolumn:name="Time Limit",type=string,JSONPath=".spec.timeLimit",priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name must fit a label value: at most 63 characters"
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	Spec   QueueSpec   `json:"spec,omitempty"`
	Status QueueStatus `json:"status,omitempty"`
}

// QueueSpec says what a queue is promised and allowed.
type QueueSpec struct {
	// Parent is the queue whose limit binds this one together with its siblings.
	// +kubebuilder:validation:MaxLength=63
	Parent string `json:"parent,omitempty"`

	Quota `json:",inline"`

	// Weight is the queue's share of what is spare, against its siblings.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	Weight *int32 `json:"weight,omitempty"`
	// Reclaimable false means that what the queue borrowed is taken only by priority.
	// +kubebuilder:default=true
	Reclaimable *bool `json:"reclaimable,omitempty"`
	// Policy says whether work may pass the first in line.
	// +kubebuilder:default=BestEffortFIFO
	Policy Policy `json:"policy,omitempty"`
	// NamespaceSelector says who may use the queue. Left out, anyone may.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// Flavors give quota for each kind of node. A pod is charged to the first
	// flavor that its node matches.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Flavors []Flavor `json:"flavors,omitempty"`
	// Paused means that nothing new starts in or below the queue. What runs goes on, and its replacements start.
	Paused bool `json:"paused,omitempty"`
	// First names gangs, Jobs or pods in or below the queue, as namespace/name.
	// They go before other work of their priority, in this order.
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^[a-z0-9-]+/[A-Za-z0-9._-]+$')",message="must be namespace/name, such as vision/train"
	First []string `json:"first,omitempty"`
	// PerUser makes the users in and below the queue take turns, and may limit each.
	PerUser *PerUser `json:"perUser,omitempty"`
	// TimeLimit is the default and the cap for the time limits of pods that start in or below the queue,
	// such as 90m, 2d or 4:00:00. Work past its limit may be evicted by its equals.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self == '' || self.matches('[1-9]') && (self.matches('(?i)^ *([0-9]+([.][0-9]+)? *d *)?([0-9]+([.][0-9]+)? *h *)?([0-9]+([.][0-9]+)? *m *)?([0-9]+([.][0-9]+)? *s *)?$') || self.matches('^ *([0-9]+-)?[0-9]+:[0-5][0-9]:[0-5][0-9] *$'))",message="must be a time with a unit, such as 90m, 1h30m or 2d, or Slurm's 4:00:00 or 1-12:00:00"
	TimeLimit string `json:"timeLimit,omitempty"`
}

// PerUser says who a user is, and what each may have.
type PerUser struct {
	// Label is the key of the pod label that names the user. Pods without it are one user.
	// Left out, each namespace is a user.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="self == '' || !format.qualifiedName().validate(self).hasValue()",message="must be the key of a label, such as example.com/user"
	Label string `json:"label,omitempty"`
	// Limit is what no user passes. A resource left out has no limit.
	Limit v1.ResourceList `json:"limit,omitempty"`
}

// Policy is the order inside a queue.
// +kubebuilder:validation:Enum=BestEffortFIFO;StrictFIFO
type Policy string

const (
	// BestEffortFIFO lets work that fits pass work that does not.
	BestEffortFIFO Policy = "BestEffortFIFO"
	// StrictFIFO lets nothing pass the first in line.
	StrictFIFO Policy = "StrictFIFO"
)

// Quota is a guarantee and a limit.
type Quota struct {
	// Guaranteed is what the queue gets back from other queues.
	Guaranteed v1.ResourceList `json:"guaranteed,omitempty"`
	// Limit is what the queue never passes. A resource left out has no limit.
	Limit v1.ResourceList `json:"limit,omitempty"`
}

// Flavor is quota on one kind of node.
type Flavor struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// NodeLabels are the labels that a node of this flavor has.
	NodeLabels map[string]string `json:"nodeLabels,omitempty"`

	Quota `json:",inline"`
}

// QueueStatus is the use of a queue and of the queues below it.
type QueueStatus struct {
	Usage `json:",inline"`

	// Pending is what the waiting pods request.
	Pending v1.ResourceList `json:"pending,omitempty"`
	// PendingPods counts the waiting pods.
	// +optional
	// +kubebuilder:default=0
	PendingPods int32 `json:"pendingPods"`
	// Summary is the use of each resource with a quota, in one line for people.
	Summary string `json:"summary,omitempty"`
	// +listType=map
	// +listMapKey=name
	Flavors []FlavorStatus `json:"flavors,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// GPUTime is absent until a GPU has been used.
	GPUTime *GPUTime `json:"usage,omitempty"`
}

// GPUTime is the account of a queue's GPUs. It is written when their use changes, so add GPUs times the time since AsOf.
type GPUTime struct {
	AsOf metav1.Time `json:"asOf"`
	// GPUs have been in use since AsOf. Held room is not.
	GPUs *resource.Quantity `json:"gpus,omitempty"`
	// GPUSeconds counts from when the queue was made.
	// +optional
	// +kubebuilder:validation:Minimum=0
	GPUSeconds int64 `json:"gpuSeconds"`
	// RecentGPUSeconds is the same, but halves in every usageHalfLife.
	// +optional
	// +kubebuilder:validation:Minimum=0
	RecentGPUSeconds int64 `json:"recentGPUSeconds"`
	// RecentGuaranteedGPUSeconds is the part of that which was within the guarantee. It does not count against the queue's turn.
	// +kubebuilder:validation:Minimum=0
	RecentGuaranteedGPUSeconds int64 `json:"recentGuaranteedGPUSeconds,omitempty"`
}

// Usage is what is charged.
type Usage struct {
	// Used is what bound pods, and room held for plans, are charged.
	Used v1.ResourceList `json:"used,omitempty"`
	// Borrowed is the part of Used above the guarantee, for resources with a quota.
	Borrowed v1.ResourceList `json:"borrowed,omitempty"`
}

// FlavorStatus is the use of one flavor.
type FlavorStatus struct {
	Name  string `json:"name"`
	Usage `json:",inline"`
}

// A queue's conditions, and their reasons.
const (
	// QueueReady is false when the queue starts nothing.
	QueueReady = "Ready"
	// QueueOvercommitted is true when the children's guarantees exceed the queue's own.
	QueueOvercommitted = "Overcommitted"
	// QueueOverLimit is true when more runs than a limit allows.
	QueueOverLimit = "OverLimit"
	// QueueIneffective is true when a part of the quota applies to nothing in the cluster.
	QueueIneffective = "Ineffective"

	ReasonValid                 = "Valid"
	ReasonMissingParent         = "MissingParent"
	ReasonCycle                 = "Cycle"
	ReasonInvalidSpec           = "InvalidSpec"
	ReasonChildrenGuaranteeMore = "ChildrenGuaranteeMore"
	ReasonPaused                = "Paused"
	ReasonUseAboveLimit         = "UseAboveLimit"
	ReasonUnknownResource       = "UnknownResource"
	ReasonUnmatchedFlavor       = "UnmatchedFlavor"
	ReasonDuplicateKey          = "DuplicateKey"
)

// QueueList is a list of queues.
//
// +kubebuilder:object:root=true
type QueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Queue `json:"items"`
}
