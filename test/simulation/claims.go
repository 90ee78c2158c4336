package simulation

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

var claimResource = resourceapi.SchemeGroupVersion.WithResource("resourceclaims")

// Claims gives the fake's DRA claims what the scheduler relies on: generated names, versions, a status subresource and finalizers.
type Claims struct {
	// OnWrite, if set before Start, sees each claim as it is stored, on the writer's goroutine. It must write no claim.
	OnWrite func(*resourceapi.ResourceClaim)

	mutex   sync.Mutex
	tracker clienttesting.ObjectTracker
	version int
}

func serveClaims(client *fake.Clientset) *Claims {
	c := &Claims{tracker: client.Tracker()}
	client.PrependReactor("*", claimResource.Resource, func(action clienttesting.Action) (bool, runtime.Object, error) {
		if verb := action.GetVerb(); verb == "get" || verb == "list" {
			return false, nil, nil
		}
		c.mutex.Lock()
		defer c.mutex.Unlock()
		claim, err := c.answer(action)
		return true, claim, err
	})
	return c
}

// All returns the claims of the namespace "default". It may be called from OnWrite.
func (c *Claims) All() []resourceapi.ResourceClaim {
	list, _ := c.tracker.List(claimResource, resourceapi.SchemeGroupVersion.WithKind("ResourceClaim"), metav1.NamespaceDefault) // the kind is known
	return list.(*resourceapi.ResourceClaimList).Items
}

func (c *Claims) answer(action clienttesting.Action) (*resourceapi.ResourceClaim, error) {
	switch action := action.(type) {
	case clienttesting.CreateActionImpl:
		claim := action.Object.(*resourceapi.ResourceClaim).DeepCopy()
		c.version++
		serial := strconv.Itoa(c.version)
		claim.UID, claim.ResourceVersion, claim.Status = types.UID("claim-"+serial), serial, resourceapi.ResourceClaimStatus{}
		if claim.Name == "" {
			claim.Name = claim.GenerateName + serial
		}
		return c.written(claim, c.tracker.Create(claimResource, claim, claim.Namespace))
	case clienttesting.UpdateActionImpl:
		sent := action.Object.(*resourceapi.ResourceClaim).DeepCopy()
		return c.change(action.Namespace, sent.Name, func(claim *resourceapi.ResourceClaim) error {
			switch {
			case sent.ResourceVersion != claim.ResourceVersion:
				return apierrors.NewConflict(claimResource.GroupResource(), sent.Name, errors.New("the claim has changed"))
			case action.Subresource == "status":
				claim.Status = sent.Status
			default:
				claim.Finalizers = sent.Finalizers
			}
			return nil
		})
	case clienttesting.PatchActionImpl:
		return c.change(action.Namespace, action.Name, func(claim *resourceapi.ResourceClaim) error {
			encoded, err := json.Marshal(claim)
			if err == nil {
				encoded, err = strategicpatch.StrategicMergePatch(encoded, action.Patch, claim)
			}
			claim.Status = resourceapi.ResourceClaimStatus{}
			return errors.Join(err, json.Unmarshal(encoded, claim))
		})
	case clienttesting.DeleteActionImpl:
		return c.change(action.Namespace, action.Name, func(claim *resourceapi.ResourceClaim) error {
			claim.DeletionTimestamp = new(now())
			return nil
		})
	}
	return nil, apierrors.NewMethodNotSupported(claimResource.GroupResource(), action.GetVerb())
}

func (c *Claims) change(namespace, name string, edit func(*resourceapi.ResourceClaim) error) (*resourceapi.ResourceClaim, error) {
	stored, err := c.tracker.Get(claimResource, namespace, name)
	if err != nil {
		return nil, err
	}
	claim := stored.(*resourceapi.ResourceClaim)
	if err := edit(claim); err != nil {
		return nil, err
	}
	if claim.DeletionTimestamp != nil && !slices.Contains(claim.Finalizers, resourceapi.Finalizer) {
		return claim, c.tracker.Delete(claimResource, namespace, name)
	}
	c.version++
	claim.ResourceVersion = strconv.Itoa(c.version)
	return c.written(claim, c.tracker.Update(claimResource, claim, namespace))
}

func (c *Claims) written(claim *resourceapi.ResourceClaim, err error) (*resourceapi.ResourceClaim, error) {
	if err == nil && c.OnWrite != nil {
		c.OnWrite(claim)
	}
	return claim, err
}
